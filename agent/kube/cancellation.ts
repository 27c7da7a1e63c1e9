/** Ends one request early. It stands in for an AbortController, to keep the way from a plug to its patch short. */
export class Cancellation {
  #cancelled = false;
  #request: { destroy(error: Error): unknown } | undefined;

  readonly cancel = (): void => {
    this.#cancelled = true;
    this.#request?.destroy(new Error("the request was cancelled"));
  };

  throwIfCancelled(): void {
    if (this.#cancelled) throw new Error("the request was cancelled");
  }

  /** Opens the request, unless it is too late. */
  open<Request extends { destroy(error: Error): unknown }>(start: () => Request): Request {
    this.throwIfCancelled();
    const request = start();
    this.#request = request;
    return request;
  }
}
