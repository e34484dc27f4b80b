// What the page knows of the device, and keeping that up with other people's changes.

import { API, SITE_API, read } from "./api.js";
import { isCounts } from "./words.js";

export const PATIENCE = 5; // seconds
const STATUS_INTERVAL = 900; // milliseconds

export const device = {
  status: null, // of the chosen camera
  cameras: [],
  camera: null, // the chosen one of those
  classes: [],
  quality: null,
  isAway: false,
};

const catalogues = new Map(); // the newest that was read through each API
let statusDue = 0;

// The cameras are read each time, since an operator waits for their verdicts.
export async function readDevice(isUrgent) {
  const isDue = isUrgent || device.isAway || performance.now() > statusDue;
  const [cameras, status] = await Promise.all([read("cameras", { api: SITE_API, seconds: PATIENCE }), isDue ? read("status", { seconds: PATIENCE }) : device.status]);
  if (isDue) statusDue = performance.now() + STATUS_INTERVAL;
  Object.assign(device, { cameras, status, camera: cameras.find(({ name }) => name === status.name) });
}

export async function catalogueOf({ model }, api) {
  if (catalogues.get(api)?.model !== model) catalogues.set(api, await read("classes", { api }));
  return catalogues.get(api);
}

export async function readClasses() {
  const { classes, quality } = await catalogueOf(device.camera, API);
  Object.assign(device, { classes, quality });
}

// Such a camera gives one verdict for a picture, and no answer for each thing.
export const makesChecks = ({ watching, regions, expect }) => Object.keys(regions).length > 0 || watching === "triggered" || isCounts(expect);

export const classNames = () => device.classes.map(({ name }) => name);

// Gives a function to call often with a key. It loads when the key changes, when it is urgent, and
// else `seconds` after the last load. Only the newest load is drawn, and `draw` may ask for another.
// `showFault` is given why a load failed, and "" once one has worked.
export function reloading(seconds, load, draw, showFault) {
  let lastKey;
  let due = 0;
  let newest = null;
  return (key, isUrgent = false) => {
    const isWanted = isUrgent || key !== lastKey;
    if (!isWanted && performance.now() < due) return newest;
    lastKey = key;
    due = Infinity;
    const own = load()
      .then((data) => {
        if (own !== newest) return false;
        showFault("");
        return draw(data, isUrgent);
      })
      .catch((error) => void (own === newest && showFault(error.message)))
      .then((wantsMore) => {
        if (own === newest) due = performance.now() + (wantsMore === true ? 0 : 1000 * seconds);
      });
    newest = own;
    return own;
  };
}
