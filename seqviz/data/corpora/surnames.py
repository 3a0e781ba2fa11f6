"""Surnames from 18 languages."""

from pathlib import Path

import pandas as pd

from seqviz.data.corpora import Source, Splits
from seqviz.data.corpus import split
from seqviz.data.downloads import Download

_URL = "https://raw.githubusercontent.com/spro/practical-pytorch/c520c52e68e945d88fff563dba1c028b6ec0197b/data/names"
_CHECKSUMS = {
    "Arabic": "6f424a8dbe51cbbbabab7a57d38b617210125e4e3991f3c657cb79b8f104bafc",
    "Chinese": "09ba8f1f7e38dbc99372d461b26ad4433b811fc6bfa6a3ecca6fe11a9a777465",
    "Czech": "e17ab0ec47616a72c39cb85c783f70c3663ab64488721e5d8378f146d2226be7",
    "Dutch": "924f32b635170eae561f84538632138fc07d4c8bbd70ba3fb980de1ecc4d2af3",
    "English": "9cca037066d3d5989e24bc01801416162de506b5e28e15b7c092a47905d29bf2",
    "French": "81e65b36c60ed5b89a17422f6edcadbb89546f38ad69e960e64e7ba682012a95",
    "German": "7449cd590b97a733e18d613a4155decd77ec35dc5f8aadd7a82204dce4f051db",
    "Greek": "3555b5186de7f401e6d991b088e9e644ca3099116477818c25ab5793801389e6",
    "Irish": "cf8c7013256252a88d2503127b87282a11f21b2ff6db1bded68834c19a1ec058",
    "Italian": "f88414c27d0606a11a678b4859277828c2565d6cc4d9ee932deef6e94f3b35e4",
    "Japanese": "e0e717e114fec3e7eade4d9dabe0067c475f43147e36a22b47902ee76ad9e67f",
    "Korean": "cd54221ccb362a6cba4c78828838cf3268a0e59744767a37cf6ec4b74036b136",
    "Polish": "45bab898af2f60ed3a728bbf6980e28821011a7caa53227553b5785903a40826",
    "Portuguese": "50a8735f41f4f73757c8ce5b16cb0275cd86b2b214bcbc8c9805f508cb131c53",
    "Russian": "0cfe53ac18041e8f63666aa77313e0a3ff378facb132abee052d8ebdc8c3d62c",
    "Scottish": "78d0252711d87d948ea86fe34826c51d2d794a8e52d15b5d6f7b6244d45d62dd",
    "Spanish": "1bcb462ed3316756a85781d68232bddae04498fdddd5d9219c53fd1fbdeba7a7",
    "Vietnamese": "f3f9e4164ab47601178a6e45b216464a64122f49d05541f24bf18a757253281d",
}
MOST_NAMES = 1_500  # of one language, or Russian would be half of all


def read_surnames(*paths: Path) -> Splits:
    rows = [(path.stem, line.strip()) for path in paths for line in path.read_text("utf-8").splitlines()]
    names = pd.DataFrame([row for row in rows if row[1]], columns=["category", "text"]).drop_duplicates()
    names = names.sample(frac=1, random_state=0).groupby("category").head(MOST_NAMES)
    train, validation, test = (part.rename(columns={"text": "name"}) for part in split(names, by="category"))
    return train, validation, test


SURNAMES = Source(
    "surnames",
    "Surnames by language",
    "names",
    read_surnames,
    downloads=tuple(
        Download(f"names/{language}.txt", f"{_URL}/{language}.txt", f"sha256:{checksum}")
        for language, checksum in _CHECKSUMS.items()
    ),
    credit="Surnames collected by Sean Robertson (MIT).",
    defaults={"epochs": 8, "dropout": 0.1},
    samples=("Italian", "Japanese", "Russian", "Greek", "Irish: O'", "German"),
)
SOURCES = (SURNAMES,)
