"""A `git` for the front of the PATH, which runs the real one on the sandbox's copy of the git folder.

It is no guard: a command that goes round it finds the real git folder, which it cannot write.
"""

import shlex

SCRIPT = """#!/bin/sh
folder=$PWD next=
for word; do
  case $next in
    folder) case $word in /*) folder=$word ;; *) folder=$folder/$word ;; esac; next=; continue ;;
    value) next=; continue ;;
  esac
  case $word in
    -C) next=folder ;;
    -c | --namespace | --config-env) next=value ;;
    init | clone | --bare | --git-dir* | --work-tree*) exec {git} "$@" ;;
    -*) ;;
    *) break ;;
  esac
done
[ -z "$GIT_DIR" ] && folder=$(cd "$folder" 2>/dev/null && pwd -P) || exec {git} "$@"
while [ -n "$folder" ] && [ ! -e "$folder/.git" ]; do folder=${{folder%/*}}; done
case $folder in
{cases}
esac
exec {git} "$@"
"""


def git_script(git: str, copies: dict[str, str]) -> str:
    """`git` is the real program, and `copies` has the git folder to use for each working tree."""
    cases = [
        f'  {shlex.quote(tree)}) export GIT_DIR={shlex.quote(copy)} GIT_WORK_TREE="$folder" ;;'
        for tree, copy in copies.items()
    ]
    return SCRIPT.format(git=shlex.quote(git), cases="\n".join(cases))
