hub: wmt/wmt16
hub_config: de-en
# Naming the files spares building 4.5 million training pairs.
hub_files:
  validation: de-en/validation-*.parquet
  test: de-en/test-*.parquet
text_column: translation.en
splits: {train: validation, validation: null}
