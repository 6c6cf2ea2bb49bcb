"""The `cenas-nas` command. Each subcommand calls the function of the same name, with the options that were given."""

import argparse
import signal
import sys
from collections.abc import Sequence
from typing import Any

import cenas_nas


def main(argv: Sequence[str] | None = None) -> int:
    arguments = vars(_parser().parse_args(argv))
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        getattr(cenas_nas, arguments.pop("command"))(**arguments)
    except (ValueError, OSError, ModuleNotFoundError) as error:
        print(f"cenas-nas: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("\ncenas-nas: stopped. The same command goes on from here.", file=sys.stderr)
        return 130
    finally:
        signal.signal(signal.SIGTERM, previous)
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="cenas-nas", description="From labelled images to a small model that ships.")
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=summary, description=summary, argument_default=argparse.SUPPRESS)

    search = command("search", "Find and train models of several sizes. The same command resumes.")
    models = command("models", "List the trained models of a run, with their accuracies and costs.")
    finetune = command("finetune", "Train any trial of a finished search, or a pick with another recipe.")
    export = command("export", "Write a trained model as ONNX and as a torch.export program.")
    predict = command("predict", "Run an exported model on images. If they have labels, score it.")
    _search_options(search)
    for other in (models, finetune, export):
        other.add_argument("run", metavar="DIR", help="the folder of a search")
        other.add_argument("--model", metavar="knee|best|ID", help="default: best, by validation accuracy")
    for trains in (search, finetune):
        _training_options(trains)
    models.add_argument("--json", action="store_true", help="print a list with an object for each model")
    export.add_argument("--to", required=True, metavar="FOLDER")
    export.add_argument("--data", metavar="NAME", help="which data set, in a run that had several; default: the first")
    export.add_argument("--int8", action="store_true", help="also write a quantised model, and measure it")
    predict.add_argument("folder", metavar="FOLDER", help="what export wrote")
    predict.add_argument("images", metavar="IMAGES", nargs="+", help="files, folders or .npz files")
    predict.add_argument("--int8", action="store_true", help="run the quantised model")
    predict.add_argument("--csv", metavar="FILE", help="write a row for each image")
    return parser


def _training_options(parser: argparse.ArgumentParser) -> None:
    add: Any = parser.add_argument_group("training").add_argument
    add("--recipe", metavar="fast|paper", help="default: fast")
    add("--epochs", metavar="N")
    add = parser.add_argument_group("time and workers, which may change when a run resumes").add_argument
    add("--time", metavar="20m", help="for the whole job (s, m, h or d); a longer one trains a finished search on")
    add("--device", metavar="cpu|cuda|mps", help="default: cuda if the workers have a GPU")
    add("--ray", metavar="ADDRESS", help="join this Ray cluster; default: start a private one")
    add("--no-ray", dest="ray", action="store_false", help="work in this process")
    add("--workers", type=int, metavar="N", help="default: as many as the cluster holds")


def _search_options(search: argparse.ArgumentParser) -> None:
    add: Any = search.add_argument
    sources = "digits, fashion-mnist, mnist, cifar10, cifar100, a folder with a folder for each class, or an .npz file"
    add("--data", required=True, nargs="+", action="extend", help=f"{sources}; several give an objective each")
    add("--out", required=True, metavar="DIR", help="the folder of the run")
    add("--space", metavar="auto|stages|pretrained|cells", help="default: auto, which has stages and pretrained")
    add("--pretrained", metavar="NAME|FILE|none", help="a timm network; default: MobileNetV3-Small")
    add("--preset", metavar="paper-imagenet", help="the settings of the paper's ImageNet search")
    add = search.add_argument_group("images").add_argument
    add("--image-size", metavar="N|HxW", help="the longer side, or both; default: it is searched")
    add(
        "--mirror",
        action=argparse.BooleanOptionalAction,
        help="whether labels hold in a mirror; default: tested",
    )
    add = search.add_argument_group("objectives and limits").add_argument
    objectives = "accuracy, top5, balanced_accuracy, params, macs, latency, size, ram"
    add("--objectives", metavar="A,B", help=f"any of {objectives}; default: accuracy,params")
    add("--min-params", metavar="2M")
    add("--max-params", metavar="50k")
    add("--max-macs", metavar="300M")
    add("--max-latency", metavar="0.2ms", help="for one image, in ONNX Runtime on one thread")
    add("--max-size", metavar="100kB", help="of the ONNX file")
    add("--max-ram", metavar="64kB", help="of the activations that are alive at once")
    add("--latency-device", metavar="cpu|cuda", help="default: cpu; cuda is timed in eager PyTorch")
    add = search.add_argument_group("search").add_argument
    add("--strategy", metavar="NAME", help="cenas (the default), bayes, nsga2 or random")
    add("--budget", type=int, metavar="N", help="architectures to score, at most")
    add("--seed", type=int, metavar="N", help="default: 0")
    add = search.add_argument_group("cells: any of these chooses that space").add_argument
    add("--width", type=int, metavar="N", help="channels of a node in the first cell")
    add("--depth", type=int, metavar="N", help="cells")
    add("--stride", type=int, metavar="1|2|4|8", help="of the stem; 8 is the ImageNet stem")
    add("--skeleton", metavar="dense|darts", help="default: dense")
    add("--scorer", metavar="supernet|training-free", help="default: supernet")
    add("--supernet-epochs", metavar="N")
