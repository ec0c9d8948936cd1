"""Find indexed pictures by a description, or by another picture."""

import argparse
import json

from nano.arguments import check_integer
from nano.media.picture_files import names_picture
from nano.media.pictures import Picture
from nano_plugins.commands.index import add_index_flags, load_options
from nano_vision.index import ImageIndex


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("query", nargs="+", help="some words, or a picture's path or URL")
    parser.add_argument("-n", "--count", type=int, default=10, help="of results (default: 10)")
    add_index_flags(parser)


def _on_one_line(name: str) -> str:
    """Quotes a name that has a line break, an escape code or bytes that are not UTF-8."""
    return name if name.isprintable() else ascii(name)


def run(args: argparse.Namespace) -> None:
    query = " ".join(args.query)
    count = check_integer("--count", args.count, 1)
    picture = Picture(query) if names_picture(query) else None
    with ImageIndex(args.index, args.model, create=False, **load_options(args)) as index:
        results = index.search(text=None if picture else query, image=picture, count=count)
    if args.json:
        print(json.dumps(results))
        return
    for result in results:
        path = _on_one_line(result["path"])
        origin = f"  ({_on_one_line(result['source'])} at {result['time']:.1f})" if "source" in result else ""
        print(f"{result['score']:6.3f}  {path}{origin}")
