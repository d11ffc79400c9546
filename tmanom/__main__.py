from tmanom.cli.main import main

main()
