// A photo from a camera, made small enough for a message.

import { maxAttachmentBytes, maxContentBytes } from "../client/message.js";

const longestSide = 1600;
/** Base64 adds a third, and some room is left for the text. */
const maxPhotoBytes = Math.min(maxAttachmentBytes, maxContentBytes * 0.68);
const maxSourceBytes = 50 << 20;

/**
 * Draws the picture again as a JPEG. That also turns it upright, and leaves
 * behind what the camera recorded with it, such as the place.
 *
 * @param {File} file
 * @returns {Promise<import("../client/message.js").Attachment>}
 */
export async function shrinkPhoto(file) {
  if (file.size > maxSourceBytes) throw new Error("That file is larger than 50 MiB. Choose a smaller picture.");
  const image = new Image();
  image.src = URL.createObjectURL(file);
  try {
    await image.decode().catch(() => {
      throw new Error("This browser cannot read that file as a picture. Choose a JPEG or a PNG.");
    });
    for (let scale = Math.min(1, longestSide / Math.max(image.width, image.height)); ; scale *= 0.75) {
      const jpeg = await draw(image, scale);
      if (jpeg.size <= maxPhotoBytes) {
        return { name: `${file.name.replace(/\.\w+$/, "").slice(0, 60).replace(/\p{Surrogate}/gu, "") || "photo"}.jpg`, type: jpeg.type, bytes: new Uint8Array(await jpeg.arrayBuffer()) };
      }
    }
  } finally {
    URL.revokeObjectURL(image.src);
  }
}

/**
 * @param {HTMLImageElement} image
 * @param {number} scale
 * @returns {Promise<Blob>}
 */
function draw(image, scale) {
  const canvas = document.createElement("canvas");
  canvas.width = Math.max(1, Math.round(image.width * scale));
  canvas.height = Math.max(1, Math.round(image.height * scale));
  const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  // JPEG has no transparency, and would show it as black.
  context.fillStyle = "#fff";
  context.fillRect(0, 0, canvas.width, canvas.height);
  context.imageSmoothingQuality = "high";
  context.drawImage(image, 0, 0, canvas.width, canvas.height);
  return new Promise((resolve, reject) => {
    canvas.toBlob((jpeg) => (jpeg ? resolve(jpeg) : reject(new Error("This browser could not shrink the picture."))), "image/jpeg", 0.8);
  });
}
