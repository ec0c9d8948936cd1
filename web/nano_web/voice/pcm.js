// Sound travels as base64 of little-endian 16-bit samples, which is the byte order of every browser's typed arrays.

export const FULL_SCALE = 32768;

export const encodeSamples = (samples) => btoa(String.fromCharCode(...new Uint8Array(samples.buffer)));

export const decodeSamples = (text) => new Int16Array(Uint8Array.from(atob(text), (byte) => byte.charCodeAt(0)).buffer);
