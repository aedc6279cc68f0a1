from mismeasure.cli import main

raise SystemExit(main())
