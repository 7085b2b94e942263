site_name: accel
site_description: Write array code and parallel kernels once in Python; run them on CUDA, OpenCL, JAX or the CPU.
# So that site/index.html can be opened without a server.
use_directory_urls: false
exclude_docs: /samples/
watch: [README.md, CHANGELOG.md, CONTRIBUTING.md, accel, algorithms]
hooks: [tools/mkdocs_hooks.py]

nav:
  - Home: index.md
  - Installing: install.md
  - Tutorials: [tutorial.md, tutorial-groups.md]
  - Examples: examples.md
  - Performance: performance.md
  - Kernels:
      - kernels.md
      - larger-programs.md
      - small-arrays.md
      - differences.md
      - fast-kernels.md
      - debugging.md
      - testing.md
      - porting.md
  - Arrays:
      - arrays.md
      - fusion.md
      - gradients.md
      - linear-algebra.md
      - numpy.md
      - primitives.md
      - spatial.md
      - sparse.md
      - other-libraries.md
  - Running:
      - backends.md
      - replay-and-profiles.md
      - distributed.md
  - Algorithms:
      - commands.md
      - Life: [life.md, life-files.md]
      - Cells: [cells.md, cells-biology.md, cells-files.md]
      - Reaction-diffusion: [rdme.md, rdme-files.md, rdme-sbml.md, rdme-method.md]
      - Bit matrices: [reachability.md, reachability-files.md]
      - Fréchet distances: [frechet.md, frechet-files.md]
      - SAT: [sat.md, sat-files.md]
  - API reference:
      - api.md
      - api-modules.md
      - api-algorithms.md
      - api-backends.md
  - Changelog: CHANGELOG.md
  - Inside accel:
      - architecture.md
      - writing-a-backend.md
      - CONTRIBUTING.md

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: readthedocs
  highlightjs: false
  navigation_depth: 3
extra_css: [manual.css, highlighting.css]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      # As a git host makes them, so that an anchor which passes here works there too.
      slugify: !!python/object/apply:pymdownx.slugs.slugify
        kwds: { case: lower }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: null
            filters: ["!^_"]
            heading_level: 2
            inherited_members: true
            merge_init_into_class: true
            show_attribute_values: false
            show_bases: false
            show_if_no_docstring: true
            show_root_heading: true
            show_source: false
