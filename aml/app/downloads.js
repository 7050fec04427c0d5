// Saves one generated file, and acknowledges it so that the server can release it.

export default function ({ data, setTriggerValue }) {
  if (window.amlLastDownloadId !== data.id) {
    window.amlLastDownloadId = data.id;
    const bytes = Uint8Array.from(atob(data.content), (character) => character.charCodeAt(0));
    const href = URL.createObjectURL(new Blob([bytes], { type: data.mime }));
    Object.assign(document.createElement("a"), { href, download: data.name }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000); // the browser reads it asynchronously
  }
  setTriggerValue("saved", data.id);
}
