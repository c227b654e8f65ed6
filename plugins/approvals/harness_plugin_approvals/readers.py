"""Programs that only read, and the options with which that is so."""

import os
import re
from collections.abc import Callable
from fnmatch import fnmatchcase

from harness_plugin_approvals.options import Arguments, Unproven, read_options, require
from harness_plugin_approvals.place import Place
from harness_plugin_approvals.sed import files_read_by
from harness_plugin_approvals.words import Matched
from harness_plugin_files.programs import listed_by

Reader = Callable[[list[str], Place], None]


def _reader(operands: str, short: str, long: str = "", most: int | None = None) -> Reader:
    """A program whose operands are `text`, the `names` of files, or files whose `contents` it shows."""

    def prove(arguments: list[str], place: Place) -> None:
        found = _read(arguments, place, short, long)
        require(most is None or len(found.operands) <= most)
        if operands == "names":
            place.names(found.operands)
        elif operands == "contents":
            place.contents(found.operands)

    return prove


def _read(arguments: list[str], place: Place, short: str, long: str = "") -> Arguments:
    found = read_options(arguments, short, long)
    place.contents(value for value in found.late_values if os.path.isfile(os.path.join(place.directory, value)))
    return found


def _program_and_files(found: Arguments, *options: str) -> tuple[list[str], list[str]]:
    """For programs whose first operand is a pattern or a script, unless an option has given one."""
    if found.has(*options):
        return found.values(*options), found.operands
    require(found.operands and not isinstance(found.operands[0], Matched))
    return found.operands[:1], found.operands[1:]


def _grep(arguments: list[str], place: Place) -> None:
    long = """recursive line-number ignore-case invert-match word-regexp line-regexp count files-with-matches
        files-without-match only-matching quiet silent no-messages with-filename no-filename extended-regexp
        fixed-strings perl-regexp color? colour? regexp= max-count= after-context= before-context= context?
        include= exclude= exclude-dir= binary-files="""
    found = _read(arguments, place, "#EFGPHILabchilnoqrsvwxe=m=A=B=C=", long)
    files = _program_and_files(found, "e", "regexp")[1]
    place.contents(files)
    if found.has("r", "recursive"):
        # Whether a file is searched when these options disagree depends on their order, so assume that it is.
        include, exclude = found.values("include"), found.values("exclude")
        include, exclude = ([], []) if include and exclude else (include, exclude)
        folders = found.values("exclude-dir")
        entries = place.below(files or ["."], lambda folder: not _surely_matches(os.path.basename(folder), folders))
        place.no_secrets(
            entry.path
            for entry in entries
            if entry.is_file(follow_symlinks=False)
            and may_match(entry.name, include)
            and not _surely_matches(entry.name, exclude)
        )


def _is_simple(glob: str) -> bool:
    return not re.search(r"[\[\\/?]", glob)


def _surely_matches(name: str, globs: list[str]) -> bool:
    return any(_is_simple(glob) and fnmatchcase(name, glob) for glob in globs)


def may_match(name: str, globs: list[str]) -> bool:
    """False only if there are globs, and the name surely matches none."""
    return not globs or any(not _is_simple(glob) or fnmatchcase(name, glob) for glob in globs)


def _ripgrep(arguments: list[str], place: Place) -> None:
    long = """files line-number no-line-number ignore-case smart-case case-sensitive invert-match word-regexp count
        count-matches files-with-matches files-without-match only-matching quiet no-heading heading with-filename
        no-filename fixed-strings multiline pcre2 hidden no-ignore json vimgrep stats trim column no-messages color=
        regexp= glob= iglob= type= type-not= max-count= max-columns= max-depth= after-context= before-context=
        context= replace= sort="""
    found = _read(arguments, place, "FHINPSUcilnoqsuvwxe=g=t=T=m=M=r=A=B=C=", long)
    if found.has("files"):
        place.names(found.operands)
        return
    files = _program_and_files(found, "e", "regexp")[1]
    place.contents(files)
    # Which files it would search depends on several kinds of ignore file, so it is asked.
    choosing = ("u", "g", "t", "T", "hidden", "no-ignore", "glob", "iglob", "type", "type-not", "max-depth")
    command = ["rg", "--files", "--null", "--no-messages"]
    for name, value in found.options:
        if name in choosing:
            command += [f"-{name}" if len(name) == 1 else f"--{name}", *([value] if value else [])]
    listed = listed_by([*command, "--", *files], place.directory, place.rules.workspace)
    if listed is None:
        raise Unproven
    tops = {file: os.path.realpath(os.path.join(place.directory, file)) for file in files}
    for name in listed:
        top = next((file for file in tops if name.startswith(os.path.join(file, ""))), "")
        place.no_secrets([os.path.normpath(f"{tops.get(top, place.directory)}/{name.removeprefix(top)}")])


def sed_inputs(found: Arguments, place: Place) -> list[str]:
    """The files that sed is given, once its scripts and all that it reads have been checked."""
    scripts, files = _program_and_files(found, "e", "expression")
    require(not found.late_values)
    place.contents([*files, *(file for script in scripts for file in files_read_by(script))])
    return files


def _sed(arguments: list[str], place: Place) -> None:
    sed_inputs(_read(arguments, place, "nErse=", "quiet silent regexp-extended expression="), place)


def _awk(arguments: list[str], place: Place) -> None:
    found = read_options(arguments, "F=", stop_at_operand=True)
    (program,), files = _program_and_files(found)
    require(not re.search(r"(?s)system|getline|ARG[CV]|ENVIRON|SYMTAB|/inet|@|\\\n|print.*>", program))
    require("|" not in program.replace("||", "") and not any(re.match(r"-.|\w+=", file) for file in files))
    place.contents(files)


def _jq(arguments: list[str], place: Place) -> None:
    found = _read(arguments, place, "rcSeMsj", "raw-output compact-output sort-keys slurp tab")
    (program,), files = _program_and_files(found)
    require(not re.search(r"(?<![.\w])(env|ENV|import|include|modulemeta)\b|\.\.\w", program))
    place.contents(files)


def _diff(arguments: list[str], place: Place) -> None:
    found = _read(arguments, place, "BNabciqrsuwyU=", "brief recursive unified? side-by-side color? ignore-all-space")
    place.contents(found.operands)
    for entry in place.below(found.operands):  # It compares the files of folders, and follows links.
        require(not entry.is_symlink())
        place.no_secrets([entry.path])


def _date(arguments: list[str], place: Place) -> None:
    require(all(operand.startswith("+") for operand in read_options(arguments, "uRI?", "utc iso-8601?").operands))


def _printf(arguments: list[str], place: Place) -> None:
    require(arguments and re.fullmatch(r"(?!-)(?:[^%]|%[-\d.]*[sdf%])*", arguments[0]))  # -v and %n set variables.


def _test(arguments: list[str], place: Place) -> None:
    arguments = arguments[1:] if arguments[:1] == ["!"] else arguments
    require(len(arguments) == 2 and re.fullmatch("-[defhLrswx]", arguments[0]))
    place.names(arguments[1:])


def _which(arguments: list[str], place: Place) -> None:
    require(not any("/" in operand for operand in read_options(arguments, "a").operands))


def shows_its_version(command: list[str]) -> bool:
    """Whether that is all it does. For `cargo`, `go` or `yarn`, a file in the workspace can choose what runs."""
    return bool(_VERSION.fullmatch(" ".join(command))) and len(command) == 2


_VERSION = re.compile(
    r"""(python[\d.]*|pip[\d.]*|uv|node|npm|git|gcc|g\+\+|cc|clang|make|cmake|ruby|perl|java|bash|rg|jq)\ --version
      | python[\d.]*\ -V | (node|npm|ruby)\ -v | java\ -version""",
    re.VERBOSE,
)
_CHECKSUM = _reader("contents", "bt")
_HEAD = _reader("contents", "#qvn=c=", "lines= bytes= quiet verbose")
READERS: dict[str, Reader] = {
    "ls": _reader(
        "names",
        "1AFGRSXacdfghilmnoprstuvx",
        "all almost-all human-readable recursive reverse directory color? sort= time-style= group-directories-first",
    ),
    "tree": _reader("names", "adfhpsCFDL=I=P=", "dirsfirst gitignore noreport prune"),
    "du": _reader("names", "abchkmsxd=", "max-depth= summarize human-readable apparent-size exclude="),
    "stat": _reader("names", "Lc=", "format= printf="),
    "realpath": _reader("names", "ems"),
    "readlink": _reader("names", "efn"),
    "wc": _reader("names", "Lclmw", "lines words bytes chars"),
    "cat": _reader("contents", "AETbenstv", "number show-all"),
    "head": _HEAD,
    "tail": _HEAD,
    "tac": _reader("contents", ""),
    "rev": _reader("contents", ""),
    "nl": _reader("contents", "b=n=s=v=w="),
    "cut": _reader("contents", "sb=c=d=f=", "delimiter= fields= characters= complement"),
    "sort": _reader("contents", "MVbcdfghinrsuk=t=", "reverse unique numeric-sort human-numeric-sort key="),
    "uniq": _reader("contents", "cdiu", "count repeated unique", most=1),  # A second operand is written.
    "comm": _reader("contents", "123"),
    "cmp": _reader("contents", "bls"),
    "paste": _reader("contents", "sd="),
    "column": _reader("contents", "ts="),
    "fold": _reader("contents", "sw="),
    "file": _reader("contents", "bi", "brief mime mime-type"),
    "od": _reader("contents", "bcxA=N=j=t="),
    "hexdump": _reader("contents", "Ccn=s="),
    "xxd": _reader("contents", "l=s=", most=1),
    "strings": _reader("contents", "an="),
    "base64": _reader("contents", "dw=", "decode", most=1),
    "cksum": _CHECKSUM,
    "md5sum": _CHECKSUM,
    "sha1sum": _CHECKSUM,
    "sha256sum": _CHECKSUM,
    "sha512sum": _CHECKSUM,
    "tr": _reader("text", "cds"),
    "seq": _reader("text", "ws="),
    "basename": _reader("text", "as="),
    "dirname": _reader("text", ""),
    "pwd": _reader("text", "LP", most=0),
    "whoami": _reader("text", "", most=0),
    "id": _reader("text", "Ggnu", most=0),
    "uname": _reader("text", "amnoprsv", most=0),
    "nproc": _reader("text", "", most=0),
    "true": _reader("text", ""),
    "false": _reader("text", ""),
    "grep": _grep,
    "egrep": _grep,
    "fgrep": _grep,
    "rg": _ripgrep,
    "sed": _sed,
    "awk": _awk,
    "jq": _jq,
    "diff": _diff,
    "date": _date,
    "printf": _printf,
    "test": _test,
    "which": _which,
}
