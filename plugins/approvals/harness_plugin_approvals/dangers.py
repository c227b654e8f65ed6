"""Commands that can do harm which is hard to undo. This is a list of the usual ones, not a proof of anything."""

import re

from harness_plugin_approvals.syntax import Part
from harness_plugin_approvals.unwrap import SHELLS, Commands, program, runs_its_input, texts
from harness_plugin_files.paths import fold

DOWNLOADERS = {"curl", "wget", "fetch", "http", "nc"}
RUNS_A_DOWNLOAD = "It runs a program straight from the network."

# A program, what must be among its arguments (joined by spaces, with one before and after), and the reason.
_LISTED = [
    ("rm", r" -[a-zA-Z]*[rR]| --r", "It deletes recursively."),
    ("find", r" -delete | -(exec|execdir|ok) (\S*/)?(rm|unlink) ", "It deletes every file that it finds."),
    ("xargs", r" (\S*/)?rm ", "It deletes every file that it is given."),
    ("rimraf|shred|wipe|srm", "", "It destroys files."),
    ("rsync", r" --(del|remove-source)", "It deletes files that the other side lacks."),
    ("truncate", "", "It discards the content of files."),
    ("sudo|doas|su|pkexec|runuser", "", "It runs as another user."),
    (r"mkfs(\..*)?|mkswap|wipefs|s?fdisk|parted|blkdiscard|u?mount", "", "It changes disks."),
    ("diskutil", r" (erase|secureerase|zero|random|reformat|partition|delete|unmount)\w* ", "It changes disks."),
    ("dd", " of=", "It overwrites a file or a device."),
    ("chmod|chown|chgrp", r" -[a-zA-Z]*R| --rec", "It changes permissions recursively."),
    ("shutdown|reboot|halt|poweroff", "", "It stops the machine."),
    ("systemctl|service", r" (stop|restart|disable|mask|kill|reboot|poweroff) ", "It stops a system service."),
    ("killall|pkill", "", "It ends processes by name, whoever started them."),
    ("kill", r"^ \S+ (-- )?-1 ", "It ends all of the user's processes."),
    ("crontab", r"^(?! -l )", "It changes scheduled jobs."),
    ("git", r"^ reset .*--(har|merge)", "It discards uncommitted changes."),
    ("git", r"^ checkout( .*)? (--|\.|-[a-z]*f[a-z]*|--force) ", "It discards uncommitted changes."),
    ("git", r"^ switch( .*)? (-f|--force|--discard-changes) ", "It discards uncommitted changes."),
    ("git", r"^ restore (?!(--staged|-S) (?!.*(--worktree|-W)))", "It discards uncommitted changes."),
    ("git", r"^ clean(?!.* (-[a-zA-Z]*n|--dry-run))", "It deletes untracked files."),
    (
        "git",
        r"^ push( .*)? (-[a-z]*[fd]|--(for|mir|del|pru)|[+:]\S)",
        "It overwrites or deletes history on the remote.",
    ),
    ("git", r"^ (rm|worktree remove)( .*)? (-[a-z]*f|--force)", "It deletes files that have uncommitted changes."),
    ("git", r"^ branch( .*)? (-[a-z]*[DfM]|--force)", "It deletes or moves a branch that may not be merged."),
    ("git", r"^ (stash (drop|clear)|reflog (expire|delete)|filter-\w+|prune|update-ref -d) ", "It discards history."),
    ("git", r"^ gc .*--prune", "It discards history."),
    ("git", r"^ config(?!.* (--get\S*|--list|-l|get|list) ) \S+ \S", "It changes git's configuration."),
    ("docker|podman", r" (prune|--privileged) | volume rm ", "It deletes container data, or lifts their isolation."),
    ("kubectl|helm", r" (delete|uninstall|drain) ", "It deletes resources in a cluster."),
    ("terraform|tofu|pulumi", r" -?destroy | -auto-approve ", "It changes or destroys infrastructure."),
    ("aws|gcloud|az|gsutil|gh", r" (rm|rb|delete\S*|terminate\S*) ", "It deletes remote resources."),
    ("dropdb", "", "It drops a database."),
    ("psql|mysql|sqlite3|redis-cli", r"(?i)\b(drop (table|database|schema)|truncate|flushall)\b", "It drops data."),
    ("npm|pnpm|yarn|cargo|uv|poetry|twine|gem", r"^ ((un)?publish|upload|push) ", "It publishes a package."),
    ("harness", r" (approve|approvals|answer|trust|plugins|--yes\S*) ", "It changes the harness's own permissions."),
]
_DANGERS = [(re.compile(name), re.compile(arguments, re.DOTALL), reason) for name, arguments, reason in _LISTED]
_SYSTEM_FILE = re.compile(r"/(etc|boot|usr|bin|sbin|lib|sys|proc)/|/dev/(sd|hd|vd|xvd|nvme|disk|mmcblk|mapper)")
FORK_BOMB = re.compile(r"(?<![\w:])([\w:]{1,40})\s*\(\)\s*\{\s*\1\s*\|\s*\1\s*&")


def danger_of(part: Part) -> str:
    """Why one command is dangerous, or nothing."""
    name, *arguments = texts(part)
    # Options keep their case, because `-d` and `-D` differ on every system.
    folded = [word if word.startswith("-") else fold(word) for word in arguments]
    spellings = [f" {' '.join(words)} " for words in (arguments, folded)]
    for names, among, reason in _DANGERS:
        if names.fullmatch(name) and any(map(among.search, spellings)):
            return reason
    if any(_SYSTEM_FILE.match(fold(word.text)) for word in part.writes):
        return "It writes to a system file or a disk."
    return RUNS_A_DOWNLOAD if _runs_a_download(part) else ""


def _runs_a_download(part: Part) -> bool:
    sources = Commands()
    if program(part) in SHELLS | {"eval", "source", ".", "python", "python3", "ruby", "perl", "node"}:
        for script in part.substituted:
            sources.add_script(script)
    earlier = part.fed_by if runs_its_input(part) else None
    while earlier:
        sources.parts.append(earlier)
        earlier = earlier.fed_by
    return any(program(source) in DOWNLOADERS for source in sources.parts)
