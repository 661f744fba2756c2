"""The ways in which paths and log lines give away a user or a host.

Each expression's one matching group is the name. All repeats are bounded or possessive, since the
text is anyone's.
"""

import re

_NAME = r"(\w[\w.-]{0,252}+)"
_WORD_START = r"(?<![\w.-])"
# Commands and the trace's log spell what is not ASCII as escapes.
_IN_A_FOLDER = r"""(?:[^\s/\\:;,'"`()<>\[\]{}|=&*?$\x00-\x1f]|\\x[89a-f][0-9a-f]|\\u[0-9a-f]{4})"""
_FOLDER = rf"{_IN_A_FOLDER}{{1,253}}+(?<!\.)|{_IN_A_FOLDER}{{1,253}}(?=\.)"
_HOMES = (
    # Large sites put a letter or a number between, as NERSC and TACC do.
    r"/(?:homes|global/u\d)/[a-z](?=/\w)",
    r"/(?:home(?:s|[-_]?\d{1,3})?|[Uu]sers\d?)"
    r"(?:/(?:users|staff|students|\d{1,9})(?=/\w))*(?:/(?P<letter>[a-z])(?=/(?P=letter)))?",
    rf"{_WORD_START}/u",
)
HOME = re.compile(
    rf"[A-Za-z]:[\\/]{{1,2}}Users[\\/]{{1,2}}"
    rf"((?:{_IN_A_FOLDER}{{1,64}}+ ){{1,2}}{_IN_A_FOLDER}{{1,64}}+(?=\\)|{_FOLDER})"
    rf"|(?:{'|'.join(_HOMES)})/({_FOLDER})|/root(?![\w.-])"
)
USER = re.compile(
    rf"/(?:torchinductor_|pytest-of-){_NAME}|\b(?:USER|LOGNAME|SLURM_JOB_USER)={_NAME}"
)
# Playback gives an offset as `first@8`.
LOGIN = re.compile(rf"{_WORD_START}{_NAME}@(?!\d++[: \]]){_NAME}(?=[: \]])")

# A clause can end in the word: "Tensile host: No devices", or our own "on each host: export ...".
# Open MPI's "Local host:" is a field all the same.
_ENDS_A_CLAUSE = (
    r"(?:(?<=[A-Za-z] )|(?<==))(?<!\b(?:on|to) )(?<!\bthe )(?<!\bfrom )"
    r"(?<![Ll]ocal )(?<![Rr]emote )host: [A-Za-z]++(?![\w-]|\.\w)"
)
HOST = re.compile(
    "|".join(
        (
            rf"\b(?!{_ENDS_A_CLAUSE})(?:host(?:name)?|HOSTNAME|SLURMD_NODENAME) *+[:=] *+{_NAME}",
            rf"\d\d:\d\d:\d\d\S{{0,20}}+ {_NAME} [\w.-]++(?:\[\d++\])?: ",  # the journal
            rf"srun: error: {_NAME}:",
            rf"\b(?:JOB|STEP) \d[\w.+]{{0,40}}+ ON {_NAME}",
            rf"\bslurmstepd-{_NAME}:",
            # Open MPI. A GPU's node is a number.
            rf"\bon node (?=[^\W\d]){_NAME}",
            rf"\[{_NAME}:\d++(?:\] (?:Signal|\*\*\*|\[ ?\d++\])|:\d++:\d++\])",  # Open MPI, UCX
            r"\[(?:prterun|mpirun|mpiexec)-(\w[\w.-]{0,252})-\d{1,9}@",  # Open MPI 5
            rf"\bconnect to \({_NAME}, \d",  # PyTorch's store
            rf"\bip={_NAME}",  # Ray
            rf"{_WORD_START}(\d{{1,3}}(?:\.\d{{1,3}}){{3}})(?=\]?:\d|<\d)",  # Gloo, RCCL
            rf"{_WORD_START}{_NAME}:\d++:\d++ \[\d",  # RCCL
        )
    )
)
# Loggers write `[file:line]` and PyTorch `[cuda:0]`, which look the same.
MAYBE_HOST = re.compile(
    r"\[(?!(?:pid|tid|rank|line|cuda|port):|[\w.-]{1,253}\.(?:py|[ch]|cc|[ch]pp|cuh?|hip|go|rs):)"
    rf"(?=[^\W\d][\w.-]){_NAME}:\d{{2,9}}\]"
)

_PRINTED_AT_ANY_TIME = (
    r"Memory access fault by GPU|HW Exception by GPU|:\d:\w{1,40}\.[ch]pp *+:|Memory Fault Error \["
    r"|\[HRR[\] ]|Fatal Python error: |terminate called "
)
"""These start wherever the program's own output has stopped, often within a line."""
BEFORE_THE_MESSAGE = re.compile(
    r"(?P<rank>(?: *+\d{1,7}: )?+(?:\(\w++ pid=\d++\) )*+(?:\[rank\d{1,7}\]: ?)?+)"
    rf"(?:.*?(?={_PRINTED_AT_ANY_TIME})|.*(?:\w/s|s/\w{{1,9}})(?:, [^\]]*+)?\] *+(?=\S))"
)
"""What precedes such a message in a line of evidence, or else a progress bar."""
