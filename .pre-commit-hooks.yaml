- id: perfgate
  name: perfgate
  description: Blocks a push that makes a kernel slower, wrong or broken.
  entry: perfgate hook run
  language: python
  stages: [pre-push]
  pass_filenames: false
  always_run: true
  # Otherwise pre-commit hides what could not be measured behind "Passed".
  verbose: true
  minimum_pre_commit_version: "3.2.0"
