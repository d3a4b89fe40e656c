"""Tells what a file is from its first bytes. Standard library only, so that listing stays light."""

import re
from typing import Literal

from readers.media import AUDIO_EXTENSIONS

FileKind = Literal["audio", "image", "archive"]
HEAD_BYTES = 4096
NPY_START = b"\x93NUMPY"

_FORMATS: dict[FileKind, str] = {
    "audio": "wav w64 aiff sphere au caf flac ogg mp3 aac mp4 webm amr id3",
    "image": "jpeg png bmp gif tiff webp avif heic pnm jpeg2000",
    "archive": "zip tar gzip bzip2 xz zstd 7z rar",
}
_EXTENSIONS: dict[FileKind, str] = {
    "audio": AUDIO_EXTENSIONS,
    "image": "jpg jpeg jpe jfif mpo png apng bmp dib gif tif tiff webp avif heic heif hif "
    "pnm pbm pgm ppm jp2 jxl",
    "archive": "zip tar gz tgz bz2 tbz2 xz txz zst 7z rar",
}
KIND_OF_FORMAT = {name: kind for kind, names in _FORMATS.items() for name in names.split()}
_KIND_OF_EXTENSION = {name: kind for kind, names in _EXTENSIONS.items() for name in names.split()}

NOT_READ = "which shardwright does not read"
_UNREAD = {
    "dcm dicom ima": ("DICOM", "Convert it to 16-bit PNG or TIFF, and set image.range"),
    "nii mha mhd nrrd": ("a medical volume", "Save its slices as 16-bit PNG or TIFF"),
    "npy": ("a file of arrays", 'If it is a picture, set image.dtype to "uint16" or "float32"'),
    "npz mat h5 hdf5 fits": ("a file of arrays", "Save them as WAV, PNG or TIFF"),
    "cr2 cr3 nef arw raf orf rw2": ("a camera's raw file", "Develop it into JPEG or TIFF"),
    "psd exr hdr svg": ("a kind of picture", "Export it as PNG or TIFF"),
    "avi mov wmv flv mpg mpeg": ("a kind of video", "Extract its frames or its sound"),
    "mid midi": ("MIDI", "Render it as WAV"),
}
_UNREAD_BY_EXTENSION = {name: words for names, words in _UNREAD.items() for name in names.split()}

_SIGNATURES = re.compile(
    rb"""(?P<wav>(?:RIFF|RIFX|RF64|BW64)....WAVE)
    |(?P<jpeg>\xff\xd8\xff)
    |(?P<png>\x89PNG\r\n\x1a\n)
    |(?P<flac>fLaC[\x00\x80])
    |(?P<ogg>OggS\x00)
    |(?P<id3>ID3[\x02-\x04]..[\x00-\x7f]{4})
    |(?P<mp4>....ftyp)
    |(?P<webp>RIFF....WEBP)
    |(?P<webm>\x1a\x45\xdf\xa3)
    |(?P<aiff>FORM....AIF[FC])
    |(?P<sphere>NIST_1A\n)
    |(?P<w64>riff\x2e\x91\xcf\x11)
    |(?P<au>\.snd\x00)
    |(?P<caf>caff\x00\x01)
    |(?P<amr>\#!AMR(?:-WB)?\n)
    |(?P<gif>GIF8[79]a)
    |(?P<tiff>II[*+]\x00|MM\x00[*+])
    |(?P<bmp>BM.{12}[\x0c\x10\x28\x34\x38\x40\x6c\x7c]\x00\x00\x00)
    |(?P<pnm>P[1-6](?:(?:\s|\#[^\r\n]*[\r\n])++\d++){2}[\s\#])
    |(?P<jpeg2000>\x00\x00\x00\x0cjP\x20\x20\r\n)
    |(?P<zip>PK\x03\x04|PK\x05\x06)
    |(?P<gzip>\x1f\x8b\x08)
    |(?P<bzip2>BZh[1-9]1AY&SY)
    |(?P<xz>\xfd7zXZ\x00)
    |(?P<zstd>\x28\xb5\x2f\xfd)
    |(?P<rar>Rar!\x1a\x07)
    |(?P<tar>.{257}ustar[\x00\x20])""",
    re.VERBOSE | re.DOTALL,
)

_KBPS_OF_MPEG1 = {
    2: (32, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 384),
    3: (32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320),
}
_KBPS_OF_MPEG2 = {
    2: (8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160),
    3: (8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160),
}


def sniff_kind(head: bytes) -> FileKind | None:
    """The kind of a file that starts with `head`, which should be 4 KB if the file has that."""
    return KIND_OF_FORMAT.get(sniff_format(head))


def kind_of_name(name: str) -> FileKind | None:
    """The kind that a file's extension promises."""
    _, dot, extension = name.rpartition(".")
    return _KIND_OF_EXTENSION.get(extension.lower()) if dot else None


def unread_format(head: bytes, name: str) -> str:
    """For media in a format that has no decoder here, what it is and what to do. Else ""."""
    extension = name.lower().removesuffix(".gz").rpartition(".")[2]
    extension = "npy" if head.startswith(NPY_START) else extension
    words = _UNREAD_BY_EXTENSION.get("dcm" if head[128:132] == b"DICM" else extension)
    return f"{words[0]}, {NOT_READ}. {words[1]}" if words else ""


def sniff_format(head: bytes) -> str:
    """A key of `KIND_OF_FORMAT`, or "". "id3" is a tag, with audio of some format behind it."""
    match = _SIGNATURES.match(head)
    if match is None:
        return "7z" if head.startswith(b"7z\xbc\xaf\x27\x1c") else first_frame(head[:HEAD_BYTES])[0]
    return _format_of_brands(head) if match.lastgroup == "mp4" else str(match.lastgroup)


def sniff_picture(head: bytes, dtype: str) -> str:
    """An image's format, or "". An array counts only where `image.dtype` asks for deep values."""
    if dtype != "uint8" and head.startswith(NPY_START):
        return "npy"
    return found if KIND_OF_FORMAT.get(found := sniff_format(head)) == "image" else ""


def _format_of_brands(head: bytes) -> str:
    end = min(int.from_bytes(head[:4]), len(head), 256)
    brands = {head[at : at + 4] for at in range(8, end, 4)}
    if brands & {b"avif", b"avis"}:
        return "avif"
    if brands & {b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1"}:
        return "heic"
    # The films and raw files that cameras leave beside their photos are not recordings.
    return "" if head[8:12] in (b"qt  ", b"crx ") else "mp4"


def first_frame(head: bytes) -> tuple[str, int]:
    """Finds MP3 or ADTS AAC, which have no signature but a run of frames: (format, offset)."""
    start = head.find(b"\xff")
    while start >= 0:
        at, frames = start, 0
        while frames < 4 and (size := frame_bytes(head[at : at + 6])):
            if head[at + 1] != head[start + 1] or (head[at + 2] ^ head[start + 2]) & 0x0C:
                break
            at, frames = at + size, frames + 1
        # Short runs occur by chance, so they count only where nothing else precedes or follows.
        alone = frames >= 2 and at + 6 > len(head) and not head[:start].strip(b"\0")
        if frames == 4 or alone:
            return ("mp3" if head[start + 1] & 6 else "aac"), start
        start = head.find(b"\xff", start + 1)
    return "", 0


def frame_bytes(header: bytes) -> int:
    """The size of the MPEG audio or ADTS frame that starts with these six bytes, or 0."""
    if len(header) < 6 or header[0] != 0xFF or header[1] < 0xE0:
        return 0
    if header[1] & 0xF6 == 0xF0:
        size = (header[3] & 3) << 11 | header[4] << 3 | header[5] >> 5
        return size if size > 7 and header[2] >> 2 & 15 < 13 else 0
    version, layer = header[1] >> 3 & 3, 4 - (header[1] >> 1 & 3)
    bit_rate, rate, padding = header[2] >> 4, header[2] >> 2 & 3, header[2] >> 1 & 1
    # Layer I is left out: it is extinct, and its sync word is the byte-order mark of UTF-16.
    if version == 1 or layer not in (2, 3) or bit_rate in (0, 15) or rate == 3:
        return 0
    bits_per_s = 1000 * (_KBPS_OF_MPEG1 if version == 3 else _KBPS_OF_MPEG2)[layer][bit_rate - 1]
    rate_hz = (44100, 48000, 32000)[rate] >> (2, 0, 1, 0)[version]
    return (72 if layer == 3 and version != 3 else 144) * bits_per_s // rate_hz + padding
