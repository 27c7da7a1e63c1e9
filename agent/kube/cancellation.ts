/** Ends one request early. An AbortController would do, but making one is a large part of the time to send a patch. */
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
