import re
import shlex
from pathlib import Path

import pytest

from nipype_adsig.cli.parser import build_parser
from nipype_adsig.settings import Settings, load_settings

ROOT = Path(__file__).parents[1]
COMMANDS = {
    page.name: commands
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if (commands := re.findall(r"^adsig \w.*", page.read_text().replace("\\\n", ""), re.MULTILINE))
}


@pytest.mark.parametrize("page", COMMANDS)
def test_the_manuals_commands_have_valid_options(page):
    for command in COMMANDS[page]:
        arguments = vars(build_parser().parse_args(shlex.split(command, comments=True)[1:]))
        load_settings(**{name: value for name, value in arguments.items() if name in Settings.model_fields})
