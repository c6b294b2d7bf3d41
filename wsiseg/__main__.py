from wsiseg.cli.app import main

main()
