// The only scripts that the page may start by their address.

const SCRIPTS = ["service-worker.js", "highlight-worker.js"];

/** @param {string} name */
function check(name) {
  if (!SCRIPTS.includes(name)) throw new Error(`${name} is no worker of this page.`);
  return name;
}

const policy = /** @type {any} */ (window).trustedTypes?.createPolicy("workers", { createScriptURL: check });

/** @param {string} name @returns {string} */
export const workerAddress = (name) => policy?.createScriptURL(name) ?? check(name);
