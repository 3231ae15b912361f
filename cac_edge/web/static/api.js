// Requests to the server, with its token if it wants one.

const TIMEOUT_MS = 8000;
const login = document.querySelector("#login");
const tokenField = document.querySelector("#token");
let token = localStorage.getItem("token");

login.addEventListener("close", () => {
  token = tokenField.value.trim().replace(/[^!-~]/g, "?");
  localStorage.setItem("token", token);
  tokenField.value = "";
});

async function send(method, path, body) {
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  if (body && !(body instanceof Blob)) {
    headers["Content-Type"] = "application/json";
    body = JSON.stringify(body);
  }
  const signal = method === "GET" && !path.endsWith(".csv") ? AbortSignal.timeout(TIMEOUT_MS) : null;
  const sentWith = token;
  const response = await fetch(`api/${path}`, { method, headers, body, signal });
  if (response.status === 401 && sentWith === token && !login.open) login.showModal();
  if (!response.ok) throw new Error((await response.json()).detail);
  return response;
}

export async function ask(method, path, body) {
  const response = await send(method, path, body);
  return response.status === 204 ? null : response.json();
}

export async function download(path, name) {
  const href = URL.createObjectURL(await (await send("GET", path)).blob());
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), TIMEOUT_MS);
}
