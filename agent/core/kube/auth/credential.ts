/** What shows the server who is asking. */
export interface Credential {
  readonly authorization?: string;
  readonly cert?: string;
  readonly key?: string;
  /** In milliseconds since 1970. */
  readonly expires: number;
}
