"""`attribution demo`"""

from attribution_flows.cli import flags
from attribution_flows.cli.index import print_build
from attribution_flows.cli.run_summary import print_run
from attribution_flows.cli.running import running_flows
from attribution_flows.cli.terminal import heading, notify, plain, print_json, print_table, say


def demo(home: flags.HomeDir = None, as_json: flags.AsJson = False) -> None:
    """Find out why a small fine-tune answers some English messages in French."""
    with running_flows(home):
        from attribution.corpus.report import read_report
        from attribution.demo import case
        from attribution.models.models import ModelCache
        from attribution.store.home import Home
        from attribution_flows.indexing import index_flow
        from attribution_flows.task_runner import model_cache
        from attribution_flows.tracing import trace_flow

        model_cache.set(cache := ModelCache())
        place = case.demo_home(Home.at(home)).create()
        files = place.path / case.FOLDER
        build = index_flow(
            [str(case.write_corpus(files))], {"model": str(case.MODEL), "sketch": True}, str(place.path)
        )
        report = read_report(case.write_report(place, files, cache))
        run = trace_flow(report.as_written(), {"top": 10}, str(place.path))
    notify(run.notices)
    if as_json:
        print_json(run.model_dump())
        return
    print_build(build)
    heading("What the fine-tuned model does")
    print_table(
        ["message", "reply"], [[turn.text for turn in example.body.turns] for example in report.examples]
    )
    print_run(run, place)
    say(plain(f"The corpus and the report are in {files}.", "dim"))
