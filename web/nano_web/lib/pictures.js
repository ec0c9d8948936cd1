// Turns files and video frames into JPEGs that are small enough to send.

const LONGEST_UPLOAD = 1536;
const SERVER_READS = /\.(heic|heif|hif|tiff?)$/i;
const LARGEST_CONVERTED_BYTES = 16_000_000;

export function toJpeg(source, width, height, longest, quality) {
  const scale = Math.min(1, longest / Math.max(width, height));
  const canvas = document.createElement("canvas");
  canvas.width = Math.max(1, Math.round(width * scale));
  canvas.height = Math.max(1, Math.round(height * scale));
  const context = canvas.getContext("2d");
  context.fillStyle = "white"; // JPEG would make transparent parts black
  context.fillRect(0, 0, canvas.width, canvas.height);
  context.imageSmoothingQuality = "high";
  context.drawImage(source, 0, 0, canvas.width, canvas.height);
  return canvas.toDataURL("image/jpeg", quality);
}

function toDataUrl(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.addEventListener("load", () => resolve(reader.result));
    reader.addEventListener("error", () => reject(reader.error));
    reader.readAsDataURL(file);
  });
}

async function convertOnServer(file, convert) {
  if (file.size > LARGEST_CONVERTED_BYTES) throw new Error(`${file.name} is too large. Convert it to JPEG first.`);
  try {
    return (await convert(await toDataUrl(file))).image;
  } catch (error) {
    throw new Error(`${file.name}: ${error.message}`);
  }
}

/**
 * The browser applies the EXIF rotation as it decodes, and the copy has no metadata, such as where it was taken.
 * The server makes that copy of a HEIC or TIFF file, unless the browser is one of the few that can read them.
 */
export async function readPicture(file, convert) {
  const image = new Image();
  image.src = URL.createObjectURL(file);
  try {
    await image.decode();
    return toJpeg(image, image.naturalWidth, image.naturalHeight, LONGEST_UPLOAD, 0.92);
  } catch {
    if (convert && SERVER_READS.test(file.name)) return await convertOnServer(file, convert);
    throw new Error(`${file.name} is not a picture that this browser can read.`);
  } finally {
    URL.revokeObjectURL(image.src);
  }
}
