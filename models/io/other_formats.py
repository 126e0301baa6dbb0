"""Well-known formats that beliefgym does not read, each with a way to convert it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

# Advice that several formats share. In each, {name} stands for the file.
_BY_PYAGRUM = 'Convert it with pyAgrum: pyagrum.saveBN(pyagrum.loadBN("{name}"), "net.bifxml")'
# For models of sequential decisions.
_AS_POMDP = "Write it as a .pomdp file, or build a POMDP or an MDP from its arrays in Python"
# For spreadsheets.
_AS_CSV = "Save it as .csv or .xlsx"
# For compressed files.
_DECOMPRESS = "Decompress it first"


def _by_pandas(reader: str) -> str:
    return f'Convert it with pandas: pandas.{reader}("{{name}}").to_csv("table.csv", index=False)'


# For each extension, what such a file is, and what to do with it.
_FORMATS = {
    ".xdsl": ("a GeNIe network (XDSL)", _BY_PYAGRUM),
    ".net": ("a Hugin network (NET)", _BY_PYAGRUM),
    ".dsl": ("a GeNIe network (DSL)", _BY_PYAGRUM),
    ".uai": ("a network in the UAI format", _BY_PYAGRUM),
    ".o3prm": ("an aGrUM model (O3PRM)", _BY_PYAGRUM),
    ".dsc": ("a Microsoft network (DSC)", "Convert it in R, with bnlearn's read.dsc and write.bif"),
    **dict.fromkeys(
        (".dne", ".neta"),
        ("a Netica network", "Open it in GeNIe, save it as .xdsl, and convert that with pyAgrum"),
    ),
    **dict.fromkeys(
        (".rda", ".rds", ".rdata"),
        ("an R data file", "Load it in R, and use write.csv or, for a net, bnlearn's write.bif"),
    ),
    ".pomdpx": ("a factored model in APPL's POMDPX format", "POMDP.read and solve take it"),
    ".pgmx": ("an OpenMarkov model (ProbModelXML)", "Write it as a BIF or a .pomdp file"),
    ".dpomdp": ("a model of several agents (Dec-POMDP)", f"{_AS_POMDP}, with joint actions"),
    ".spudd": ("a factored model in SPUDD's format", _AS_POMDP),
    ".rddl": ("an RDDL model", "pyRDDLGym makes a Gymnasium env of it, which learners can play"),
    **dict.fromkeys((".pddl", ".ppddl"), ("a PDDL planning problem", _AS_POMDP)),
    **dict.fromkeys((".prism", ".nm", ".pm"), ("a PRISM model", _AS_POMDP)),
    **dict.fromkeys((".jani", ".drn"), ("a model for the Storm model checker", _AS_POMDP)),
    ".mat": ("a MATLAB file", "Load its arrays with scipy.io.loadmat"),
    ".npz": ("a NumPy archive", "If beliefgym saved it, use POMDP.load, MDP.load or load_agent"),
    ".npy": ("a NumPy array", "Load it with numpy.load; numpy.savetxt writes it as a text table"),
    **dict.fromkeys((".xls", ".xlsb", ".xlsm"), ("an Excel workbook, but not .xlsx", _AS_CSV)),
    ".ods": ("an OpenDocument spreadsheet", _AS_CSV),
    ".numbers": ("an Apple Numbers spreadsheet", _AS_CSV),
    **dict.fromkeys((".feather", ".arrow"), ("an Arrow file", _by_pandas("read_feather"))),
    **dict.fromkeys((".h5", ".hdf5"), ("an HDF5 file", _by_pandas("read_hdf"))),
    ".dta": ("a Stata file", _by_pandas("read_stata")),
    ".sav": ("an SPSS file", _by_pandas("read_spss")),
    ".sas7bdat": ("a SAS file", _by_pandas("read_sas")),
    **dict.fromkeys(
        (".pkl", ".pickle"),
        ("a pickle, which can run code", "If you trust it, load it in Python and save it as text"),
    ),
    **dict.fromkeys((".bz2", ".xz", ".zst", ".zip", ".7z"), ("a compressed file", _DECOMPRESS)),
    # Only the readers of tables take these three.
    ".gz": ("a compressed file", _DECOMPRESS),
    ".xlsx": ("an Excel workbook", "To learn a model from its table, use beliefgym learn"),
    ".parquet": ("a Parquet file", "To learn a model from its table, use beliefgym learn"),
}
# People give these extensions to files of many kinds, so a writer does not object to them.
_LOOSE = (".net", ".dsl", ".dsc", ".nm", ".pm", ".mat", ".sav")


@contextmanager
def naming_other_formats(path: str | os.PathLike[str]) -> Iterator[None]:
    """If reading a file fails, and its extension is that of another format, say so instead.

    The reader runs first, so a file that it understands is read whatever its name.

    Args:
        path: the file that the block reads.
    """
    try:
        yield
    except ValueError as error:
        if (known := _FORMATS.get(Path(path).suffix.lower())) is None:
            raise
        kind, advice = known
        raise ValueError(
            f"By its extension, {path} is {kind}, which cannot be read here. "
            f"{advice.format(name=Path(path).as_posix())}."
        ) from error


def require_text_suffix(path: str | os.PathLike[str]) -> None:
    """Refuse to write our own text under the extension of another format.

    Args:
        path: the file that is about to be written.
    """
    suffix = Path(path).suffix.lower()
    if suffix in _FORMATS and suffix not in _LOOSE:
        raise ValueError(
            f"Cannot write {path}: it would hold plain text, and {suffix} stands for "
            f"{_FORMATS[suffix][0]}. Choose another extension."
        )
