from codegen.cli import main

main(prog_name="codegen")
