from cyclegate.faces.cli.main import main

raise SystemExit(main())
