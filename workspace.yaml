load_from:
  - python_module:
      module_name: am_assets.definitions
      location_name: am_assets
