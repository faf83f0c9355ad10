site_name: svmpc
site_dir: build/site
use_directory_urls: false # so that the pages open from the disk
strict: true
exclude_docs: "*.py*"
theme:
  name: readthedocs
  highlightjs: false # which would come from the internet
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
markdown_extensions:
  - pymdownx.superfences
plugins:
  - mkdocstrings:
      handlers:
        python:
          paths: [build/source]
          options:
            heading_level: 3
            show_root_heading: true
            inherited_members: true
            members_order: source
            merge_init_into_class: true
            filters: ["!^_"]
            docstring_options: { warn_missing_types: false, warn_unknown_params: false }
nav:
  - index.md
  - tutorial.md
  - How to:
      - how-to/commission.md
      - how-to/ci.md
      - how-to/equipment.md
      - how-to/fit-a-log.md
      - how-to/period.md
      - how-to/own-code.md
      - how-to/troubleshoot.md
  - Parts: [control.md, nonlinear.md, models.md, runs.md, live.md, solvers.md]
  - Background: [safety.md, method.md, performance.md]
  - Reference:
      - reference/scenario.md
      - reference/commands.md
      - reference/python.md
      - protocol.md
