// Draws the installed app's icons from icon.svg. They fill their squares, since a phone cuts its own shape out.

import { readFileSync } from "node:fs";

import { launch } from "./test/stage.js";

const browser = await launch();
const svg = readFileSync("src/icons/icon.svg", "utf8").replace(' rx="8"', "");
for (const size of [192, 512]) {
  const page = await browser.newPage({ viewport: { width: size, height: size } });
  await page.goto(`data:image/svg+xml,${encodeURIComponent(svg)}`);
  await page.screenshot({ path: `src/icons/${size}.png` });
}
await browser.close();
