/** `text` as one word of a shell script. */
export function quote(text: string) {
  return `'${text.replaceAll("'", "'\\''")}'`;
}
