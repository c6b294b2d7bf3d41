// Asking the server. Addresses are relative, so each carries the token that the page's own holds.

/** The status with which the server says that a slide or its results are no longer what the page shows. */
export const CHANGED = 409;

export async function ask(address, options) {
  let response;
  try {
    response = await fetch(address, options);
  } catch (error) {
    if (error.name === "AbortError") throw error;
    const message = "The server does not answer. Check that “wsiseg view”, and any SSH tunnel, is still running.";
    throw Object.assign(new Error(message), { isCutOff: true });
  }
  if (!response.ok) throw Object.assign(new Error(await response.text()), { status: response.status });
  return response;
}

export const askJson = async (address, options) => (await ask(address, options)).json();

/** What is asked about one version of one slide's results. After `close`, nothing more arrives. */
export class Source {
  #aborter = new AbortController();
  /** How many answers are awaited. */
  waiting = 0;

  constructor(slide, onAnswer, onError) {
    this.root = `slides/${encodeURIComponent(slide.id)}/${slide.version}/`;
    this.onAnswer = onAnswer;
    this.onError = onError;
  }

  /** Pass the response to `take`. Resolves to whether all went well. */
  async load(path, take) {
    const { signal } = this.#aborter;
    this.waiting++;
    try {
      await take(await ask(this.root + path, { signal }));
      return true;
    } catch (error) {
      if (!signal.aborted) this.onError(error);
      return false;
    } finally {
      this.waiting--;
      if (!signal.aborted) this.onAnswer();
    }
  }

  close() {
    this.#aborter.abort();
  }
}

export const bitmapOf = async (response) => createImageBitmap(await response.blob());
