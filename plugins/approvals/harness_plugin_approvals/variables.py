"""What variables mean for a proof. Earlier commands may have exported some, which `Action.variables` lists."""

import re
from collections.abc import Mapping

HARMLESS_ASSIGNMENT = re.compile(r"(LC_ALL|LC_COLLATE|LANG)=(C|POSIX|\w+\.UTF-8)|TZ=UTC|NO_COLOR=1|(GIT_)?PAGER=cat")
# These change what any program loads, or what the programs that we know read, write or run.
_STEERING = re.compile(
    r"""(DY)?LD_.*|GIT_(?!(AUTHOR|COMMITTER)_).*|BASH.*|ENV|SHELL(OPTS)?|IFS|CDPATH|GLOBIGNORE|POSIXLY_CORRECT|HOME|XDG_.*
      |.*PAGER|EDITOR|VISUAL|SSH_ASKPASS.*|RIPGREP_.*|GREP_OPTIONS|G?AWK.*|MAGIC|VERSION_CONTROL|SIMPLE_BACKUP_SUFFIX
      |GCONV_PATH|LOCPATH|NLSPATH|GLIBC_.*|MALLOC_.*|OPENSSL_.*|LANG|LC_.*|TMPDIR|DEVELOPER_DIR
      |NODE_OPTIONS|PYTHON(HOME|STARTUP|INSPECT|USERBASE)|PERL5?(OPT|LIB)|RUBY(OPT|LIB)|_?JAVA_(TOOL_)?OPTIONS""",
    re.VERBOSE,
)


def steering(variables: Mapping[str, str]) -> list[str]:
    """The names of those that could make a command do other than its text says. `PATH` is followed instead."""
    return sorted(
        name
        for name, value in variables.items()
        if (_STEERING.fullmatch(name) or (name == "PATH" and not value))
        and not HARMLESS_ASSIGNMENT.fullmatch(f"{name}={value}")
    )
