"""The command line's arguments."""

import argparse
import io
import logging
import math
import sys
from collections.abc import Sequence
from pathlib import Path

from napari_lymphoma.base.errors import LymphomaError, describe
from napari_lymphoma.cli.terminal import warn

DATA_HELP = (
    "a folder of slides or .h5 files with a spreadsheet of cases, a project, a manifest.csv "
    "(file,label,case), or a folder of class folders"
)
MODEL_HELP = "a model file, default, or the name of one of the project's models or tissue maps"


def _pixel_size(text: str) -> float:
    value = float(text.replace(",", "."))
    if not (math.isfinite(value) and value > 0):
        raise argparse.ArgumentTypeError("must be a positive number of µm/px")
    return value


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "napari-lymphoma", description="Nuclei, tissue maps and lymphoma subtype maps. For research use."
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, purpose: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=purpose, description=purpose)

    demo = command("demo", "the whole workflow on the sample; with no display, writes the results")
    demo.add_argument("--out", type=Path, default=Path("lymphoma-demo"), metavar="DIR")

    view = command("view", "napari with the docks open")
    view.add_argument("files", nargs="*", type=Path, metavar="FILE", help="slides, and a project's folder")

    project = command("project", "make or extend a project, and list its cases")
    project.add_argument("folder", type=Path, metavar="DIR")
    project.add_argument(
        "--add", nargs="+", action="extend", type=Path, metavar="INPUT", help="slides, folders or .txt lists"
    )
    project.add_argument(
        "--table",
        type=Path,
        metavar="FILE",
        help="a .csv or .xlsx with case or file, and any of diagnosis, stain, site, patient, mpp",
    )

    predict = command("predict", "analyse slides into a folder each")
    predict.add_argument(
        "inputs",
        nargs="+",
        type=Path,
        metavar="INPUT",
        help="a slide, an .h5 file, a folder, a spreadsheet of cases or a .txt list; or one project",
    )
    predict.add_argument("--out", type=Path, metavar="DIR", help="needed unless the input is a project")
    predict.add_argument("--model", metavar="M", help=MODEL_HELP)
    predict.add_argument("--mpp", type=_pixel_size, metavar="F", help="µm/px, in place of what the files say")
    predict.add_argument("--site", metavar="NAME", help="the laboratory that the slides are from")
    predict.add_argument(
        "--quick", action="store_true", help="stop once a sample of the tiles has settled the answer"
    )
    predict.add_argument("--gradcam", action="store_true", help="also write gradcam.ome.tif")
    predict.add_argument(
        "--guesses",
        action="store_true",
        help="colour unfamiliar tissue with the model's guesses, labelled so",
    )
    predict.add_argument(
        "--unjudged",
        action="store_true",
        help="make QuPath objects of unfamiliar, fatty and excluded areas too",
    )
    predict.add_argument(
        "--smallest", type=float, metavar="UM", help="for a tissue map: the diameter of the smallest region"
    )
    predict.add_argument(
        "--within", nargs="+", metavar=("MAP", "CLASS"), help="diagnose only these classes of a tissue map"
    )

    train = command("train", "train a model")
    train.add_argument("data", type=Path, metavar="DATA", help=DATA_HELP)
    train.add_argument("--out", type=Path, required=True, metavar="FILE")
    start = train.add_mutually_exclusive_group()
    start.add_argument(
        "--recipe", default="default", metavar="R", help="a name, such as tissue-map, or a TOML or YAML file"
    )
    start.add_argument(
        "--from", dest="parent", metavar="M", help="keep this model's encoder and training features"
    )
    train.add_argument("--forget", action="store_true", help="with --from: leave its training features out")

    evaluate = command("evaluate", "cross-validate a recipe, or test a model")
    evaluate.add_argument("data", type=Path, metavar="DATA", help=DATA_HELP)
    evaluate.add_argument("--out", type=Path, required=True, metavar="DIR")
    subject = evaluate.add_mutually_exclusive_group()
    subject.add_argument(
        "--recipe", metavar="R", help="to cross-validate; the default is what train would use"
    )
    subject.add_argument("--model", metavar="M", help=MODEL_HELP)
    evaluate.add_argument(
        "--split", choices=["case", "site", "image", "tile"], default="case", help="for --recipe"
    )

    for learning in (train, evaluate):
        learning.add_argument(
            "--label-column",
            default="label",
            metavar="NAME",
            help="the spreadsheet's class column; for a project, diagnosis leaves out its labels",
        )
    for running in (predict, train, evaluate):
        running.add_argument("--device", default="auto", metavar="D", help="auto, cpu, cuda, cuda:N or mps")
        running.add_argument(
            "--scheduler", metavar="ADDRESS", help="share the slides out on this Dask cluster"
        )

    nuclei = command("nuclei", "count and measure nuclei, and on DAB the share that is positive")
    nuclei.add_argument(
        "inputs",
        nargs="+",
        type=Path,
        metavar="INPUT",
        help="a slide, a folder or a .txt list; or one project",
    )
    nuclei.add_argument("--out", type=Path, required=True, metavar="DIR")
    nuclei.add_argument("--mpp", type=_pixel_size, metavar="F", help="µm/px, in place of what the files say")
    nuclei.add_argument(
        "--stain",
        type=str.lower,
        choices=["he", "dab"],
        help="the default is what each slide's colours suggest",
    )
    nuclei.add_argument(
        "--regions", type=Path, metavar="FILE", help="count only in these: QuPath GeoJSON, or XML"
    )
    nuclei.add_argument("--outlines", action="store_true", help="also write nuclei.geojson, for QuPath")
    nuclei.add_argument(
        "--threshold", type=float, metavar="F", help="the DAB density from which a nucleus is positive"
    )
    nuclei.add_argument("--detector", choices=["built-in", "instanseg"], default="")
    nuclei.add_argument(
        "--device", default="auto", metavar="D", help="for InstanSeg: auto, cpu, cuda, cuda:N or mps"
    )

    align = command("align", "find where each place on one section lies on its neighbour")
    align.add_argument("fixed", type=Path, metavar="FIXED", help="a slide, such as the H&E")
    align.add_argument("moving", type=Path, metavar="MOVING", help="a neighbouring section, in any stain")
    align.add_argument("--out", type=Path, required=True, metavar="FILE.json")

    report = command("report", "write the report of one of a project's cases")
    report.add_argument("folder", type=Path, metavar="PROJECT")
    report.add_argument("case", metavar="CASE", help="its name, or the file name of one of its slides")
    report.add_argument(
        "--out",
        type=Path,
        required=True,
        metavar="FILE",
        help="a .pdf or an .html; with neither ending, both",
    )
    report.add_argument("--anonymous", action="store_true", help="leave out case and file names")

    command("recipes", "list the built-in recipes")
    info = command("info", "describe a slide, a model or a project; with no file, the installation")
    subject = info.add_mutually_exclusive_group()
    subject.add_argument("file", nargs="?", metavar="FILE")
    subject.add_argument("--check", action="store_true", help="try each device, and compare it with the CPU")
    info.add_argument("--device", default="auto", metavar="D", help="with --check: only this one")
    fetch = command("fetch", "show a foundation model's licence, and download it")
    fetch.add_argument("name", metavar="NAME")
    fetch.add_argument("--folder", type=Path, metavar="DIR", help="use a copy that you already have")
    cache = command("cache", "show the feature cache")
    cache.add_argument("--clear", action="store_true")
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):  # A redirected Windows console cannot print every name.
        sys.stdout.reconfigure(errors="backslashreplace")
    parser = _parser()
    options = vars(parser.parse_args(arguments))
    # tifffile logs its own account of a damaged file, which would bury ours.
    logging.getLogger("tifffile").setLevel(logging.CRITICAL)
    from napari_lymphoma.cli import commands
    from napari_lymphoma.project.opening import is_project

    if options["command"] == "predict" and not (options["out"] or any(map(is_project, options["inputs"]))):
        parser.error("predict needs --out, unless its input is a project")
    try:
        return int(getattr(commands, options.pop("command"))(**options) or 0)
    except (LymphomaError, OSError) as error:
        warn(*describe(error).split("\n"))
        return 1
    except KeyboardInterrupt:
        print("Stopped. Run the same command again to go on.", file=sys.stderr)
        return 130
