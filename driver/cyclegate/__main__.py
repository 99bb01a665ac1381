from cyclegate.cli.main import main

raise SystemExit(main())
