"""A folder of documents, such as a manual or a knowledge base, in which each file is one text."""

import logging
from pathlib import Path

from latent_ood.core.errors import listed
from latent_ood.data.tables import DOCUMENT_SUFFIXES, SUFFIXES, TABLE_SUFFIXES
from latent_ood.data.text_files import format_of

log = logging.getLogger(__name__)

# A data set's folder may hold notes, so documents must outnumber tables by this much.
_DOCUMENTS_FOR_EACH_TABLE = 3
_UNREAD = (".pdf", ".doc", ".docx", ".odt", ".rtf", ".pptx", ".epub")


def documents_in(folder: Path, each_file_is_a_text: bool) -> list[Path]:
    """The documents at any depth, with any .txt files among them; or none, if it is a folder of tables."""
    files = [file for file in _files_under(folder) if format_of(file) in (*SUFFIXES, *_UNREAD)]
    marked_up = [file for file in files if format_of(file) in DOCUMENT_SUFFIXES]
    documents = [file for file in files if format_of(file) in (*DOCUMENT_SUFFIXES, ".txt")]
    others = sorted(set(files) - set(documents))
    tables = sum(format_of(file) in TABLE_SUFFIXES for file in others)
    notes = sum(file.parent == folder and file.stem.isupper() for file in marked_up)  # Such as README.md.
    enough = len(marked_up) - notes >= max(_DOCUMENTS_FOR_EACH_TABLE * tables, (len(documents) - len(marked_up)) / 2, 1)
    nested = each_file_is_a_text and len({len(file.parts) for file in documents}) > 1
    if not (enough or nested or 0 < len(marked_up) == len(files)):
        return []
    if others:
        log.warning("In %s, these are not read as documents: %s.", folder, listed([file.name for file in others]))
    return documents


def _files_under(folder: Path) -> list[Path]:
    entries = (entry for entry in sorted(folder.iterdir()) if not entry.name.startswith((".", "~", "__")))
    return [file for entry in entries for file in (_files_under(entry) if entry.is_dir() else [entry])]
