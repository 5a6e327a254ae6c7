from attribution_flows.cli import main

main()
