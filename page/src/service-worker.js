// Shows notifications while the page is closed, and opens the page when the gateway cannot be reached.

const worker = /** @type {ServiceWorkerGlobalScope} */ (/** @type {unknown} */ (self));

worker.addEventListener("install", () => worker.skipWaiting());
worker.addEventListener("activate", (event) => event.waitUntil(worker.clients.claim()));
worker.addEventListener("fetch", (event) => {
  if (event.request.method === "GET") event.respondWith(fetchOrRecall(event));
});
worker.addEventListener("push", (event) => event.waitUntil(notify(event.data?.json())));
worker.addEventListener("notificationclick", (event) => {
  event.notification.close();
  event.waitUntil(show(event.notification.data.hash));
});

/** The gateway goes first, so that the files of two releases never mix. @param {FetchEvent} event */
async function fetchOrRecall(event) {
  const response = await fetch(event.request).catch(() => Response.error());
  if (response.ok) {
    const copy = response.clone();
    event.waitUntil(caches.open("page").then((cache) => cache.put(event.request, copy)));
  }
  // A proxy answers in the place of a gateway that is down.
  const isDown = response.type === "error" || response.status >= 500;
  return (isDown && (await caches.match(event.request, { ignoreVary: true }))) || response;
}

/** @param {{ tag: string, title: string, body: string, sessionKey: string | null, requestId: string | null, isCleared: boolean }} content */
async function notify({ tag, title, body, sessionKey, requestId, isCleared }) {
  const { registration } = worker;
  if (isCleared) {
    // A browser ends the subscription of a page whose pushes show nothing.
    await registration.showNotification("Answered", { tag, silent: true, data: { hash: "#/" } });
    for (const shown of await registration.getNotifications({ tag })) shown.close();
    return;
  }
  const view = sessionKey ? `#/session/${encodeURIComponent(sessionKey)}` : "#/start";
  const hash = requestId ? `${view}?request=${encodeURIComponent(requestId)}` : view;
  const data = { hash, sessionKey, requestId };
  // A session's next turn has the tag of its last, and must still be heard.
  const options = { tag, body, data, icon: "icons/192.png", renotify: !requestId, requireInteraction: !!requestId };
  await registration.showNotification(title, options);
}

/** @param {string} hash */
async function show(hash) {
  const [open] = await worker.clients.matchAll({ type: "window" });
  if (!open) return worker.clients.openWindow(`/${hash}`);
  open.postMessage({ hash });
  return open.focus();
}
