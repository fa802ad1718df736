from kongtui.cli import main

main()
