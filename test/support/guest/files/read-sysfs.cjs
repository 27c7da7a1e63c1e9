// read-sysfs.cjs FOLDER...: prints those folders of /sys as JSON, with the links that lead to them from bus, class and
// dev. Each entry is [path, "file", base64] or [path, "link", target].
const fs = require("node:fs");
const { dirname, join, resolve } = require("node:path");

// Statistics and tuning, which are most of the files, and the memory of PCI devices.
const LEFT_OUT = /^(power|queue|mq|trace|integrity|msi_irqs|ep_\w\w|capabilities|config|rom|resource\d.*)$/;
const entries = new Map();

function record(folder, deep) {
  for (const entry of fs.readdirSync(`/sys/${folder}`, { withFileTypes: true })) {
    const path = join(folder, entry.name);
    if (LEFT_OUT.test(entry.name)) continue;
    if (entry.isSymbolicLink()) entries.set(path, ["link", fs.readlinkSync(`/sys/${path}`)]);
    else if (entry.isFile()) recordFile(path);
    else if (deep) record(path, deep);
  }
}

function recordFile(path) {
  try {
    entries.set(path, ["file", fs.readFileSync(`/sys/${path}`, "base64")]);
  } catch {
    // It can only be written, or its driver has no value to give.
  }
}

const list = (folder) => fs.readdirSync(`/sys/${folder}`).map((name) => `${folder}/${name}`);

for (const folder of process.argv.slice(2)) {
  record(folder, true);
  for (let parent = dirname(folder); parent !== "devices"; parent = dirname(parent)) record(parent, false);
}
for (const index of [...list("bus").map((bus) => `${bus}/devices`), ...list("class"), ...list("dev")]) {
  for (const path of list(index).filter((name) => fs.lstatSync(`/sys/${name}`).isSymbolicLink())) {
    const target = fs.readlinkSync(`/sys/${path}`);
    if (entries.has(`${resolve("/", index, target).slice(1)}/uevent`)) entries.set(path, ["link", target]);
  }
}
console.log(JSON.stringify([...entries].map(([path, entry]) => [path, ...entry])));
