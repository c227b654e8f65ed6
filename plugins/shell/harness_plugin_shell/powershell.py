"""Runs a command in PowerShell, which the back end's POSIX shell starts."""

from collections.abc import Iterable

from harness_core import Action

LANGUAGE = "powershell"
"""For `Action.language`."""
# The command travels in a variable, so that neither shell has to quote it.
START = 'export __COMMAND="$1" POWERSHELL_TELEMETRY_OPTOUT=1 POWERSHELL_UPDATECHECK=Off; shift; exec "$@"'
OWN_FOLDERS = ("XDG_DATA_HOME", "XDG_CACHE_HOME")
"""It does not start unless it can write there, so in a sandbox they lead to a temporary folder until it has started."""
# It makes the same reports as the POSIX script. A command that calls `exit` makes no last one.
SCRIPT = r"""
function __report($status) {
  & /bin/sh -c 'printf "\000TOKEN%s\000" "$1"; pwd -P; printf "\000\000"; ENVIRONMENT; printf "\000TOKEN."' sh $status
}
$__command = $env:__COMMAND; $env:__COMMAND = $null
$PSStyle.OutputRendering = 'PlainText'; $ProgressPreference = 'SilentlyContinue'
FOLDERS
__report ''
VARIABLES
$global:__succeeded = $true
try {
  $null = [scriptblock]::Create($__command)  # So that a syntax error quotes the command, not the line added below.
  & ([scriptblock]::Create($__command + "`n`n" + '$global:__succeeded = $?')) | Out-Default
} catch { [Console]::Error.WriteLine($_); $global:__succeeded = $false }
$__status = if ($global:__succeeded) { 0 } elseif ($LASTEXITCODE) { $LASTEXITCODE } else { 1 }
__report "$__status"
exit $__status
"""


def arguments(
    program: str, action: Action, lasting: Iterable[str], *, token: str, environment: str, is_job: bool
) -> list[str]:
    """For the POSIX shell. `lasting` names variables, and the command `environment` prints them for a report."""
    restored = (f"$env:{name} = $env:__KEPT_{name}; $env:__KEPT_{name} = $null" for name in lasting)
    script = SCRIPT.replace("TOKEN", token).replace("ENVIRONMENT", environment)
    folders = OWN_FOLDERS if action.sandboxed else ()
    moved = "".join(f'export __{name}="${name}" {name}="${{TMPDIR:-/tmp}}"; ' for name in folders)
    script = script.replace("FOLDERS", "\n".join(f"$env:{name} = $env:__{name}" for name in folders))
    script = script.replace("VARIABLES", "\n".join(restored))
    options = ["-NoLogo", "-NoProfile", *([] if is_job else ["-NonInteractive"])]
    return ["-c", moved + START, "shell", action.command, program, *options, "-Command", script]
