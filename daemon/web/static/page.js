// Keeps a page that is left open up to date, and says so when it cannot.

const REFRESH_MS = 30000;
// Text that someone typed and walked away from must not freeze a wall screen.
const ABANDONED_MS = 5 * 60000;

let touched = 0;
for (const event of ["input", "focusin"]) document.addEventListener(event, () => (touched = Date.now()));

function isBeingFilledIn(live) {
  const typed = [...live.querySelectorAll("input")].some((input) => input.value !== input.defaultValue);
  return (typed || live.querySelector("select:focus") !== null) && Date.now() - touched < ABANDONED_MS;
}

async function refresh() {
  const live = document.querySelector("#live[data-refresh]");
  if (!live) return;
  let fresh = null;
  try {
    const answer = await fetch(location.href, { signal: AbortSignal.timeout(REFRESH_MS) });
    const page = new DOMParser().parseFromString(await answer.text(), "text/html");
    fresh = page.querySelector("#live[data-refresh]");
  } catch {
    // The banner below tells of it.
  }
  document.getElementById("stale").hidden = fresh !== null;
  if (fresh && !isBeingFilledIn(live)) {
    for (const open of live.querySelectorAll("details[open]")) fresh.querySelector(`#${open.id}`)?.setAttribute("open", "");
    live.replaceWith(fresh);
  }
  setTimeout(refresh, REFRESH_MS);
}

setTimeout(refresh, REFRESH_MS);
