// The address of a view is `#/VIEW/ITEM?KEY=VALUE`, so that it can be kept, sent and gone back to.

import { queryOf } from "./api.js";

export function currentAddress() {
  const [, view = "", item = "", query = ""] = location.hash.match(/^#\/(\w*)\/?([^?]*)\??(.*)/) ?? [];
  // Unlike decodeURIComponent, this takes a stray percent sign.
  return { view, item: new URLSearchParams(`item=${item}`).get("item"), values: Object.fromEntries(new URLSearchParams(query)) };
}

export const addressOf = (path, values = {}) => `#/${path}?${queryOf(values)}`.replace(/\?$/, "");

// A view of a named camera, or without a name of the chosen one.
export const cameraAddress = (camera, view) => `${camera ? `?camera=${encodeURIComponent(camera)}` : ""}#/${view}`;

// For typing and filtering, of which Back should not retrace every step.
export const replaceAddress = (path, values) => location.replace(addressOf(path, values));
