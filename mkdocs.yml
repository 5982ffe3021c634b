# The API reference. `mkdocs build` writes it into build/reference/.
site_name: diplo-gen
docs_dir: docs/reference
site_dir: build/reference
use_directory_urls: false  # So it can be read from the disk.
strict: true
validation:
  anchors: warn
theme:
  name: readthedocs
  highlightjs: false  # It would be loaded from another site.
plugins:
  - mkdocstrings:
      handlers:
        python:
          options:
            allow_inspection: false  # It reads the sources, and so needs no PyTorch or JAX.
            docstring_options:
              returns_multiple_items: false
            docstring_section_style: list
            filters: ["!^_"]
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_overloads: false
            show_root_heading: true
            show_source: false
