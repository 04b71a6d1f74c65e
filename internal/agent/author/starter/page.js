// Decoration. The page reads the same without it.

// The seal has one ray for each character of the key, so no two sites share it.
const key = [...(document.getElementById("did")?.textContent ?? "").slice(-44)];
key.forEach((character, i) => {
  const turn = i / key.length;
  const ray = document.createElementNS("http://www.w3.org/2000/svg", "line");
  ray.setAttribute("y1", "-44");
  ray.setAttribute("y2", String(-54 - ((character.charCodeAt(0) * 11) % 37)));
  ray.setAttribute("transform", `rotate(${360 * turn})`);
  ray.style.setProperty("--shift", String(45 * Math.sin(2 * Math.PI * turn)));
  document.getElementById("seal")?.append(ray);
});

const command = document.getElementById("command");
const copy = document.getElementById("copy");
if (command && copy) {
  copy.hidden = false;
  copy.addEventListener("click", () => {
    // Unlike navigator.clipboard, this also works on a gateway with plain HTTP.
    getSelection()?.selectAllChildren(command);
    copy.textContent = document.execCommand("copy") ? "Copied" : "Selected";
  });
}
