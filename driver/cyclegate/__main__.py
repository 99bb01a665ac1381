from cyclegate.cli.main import program

program()
