from ragc.cli import main

main()
