version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - errorlint
    - gocritic
    - misspell
    - nolintlint
    - unconvert
    - unparam
    - usestdlibvars
  settings:
    misspell:
      ignore-rules: [cancelled, cancelling, labelled]
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets: [std-error-handling]
    rules:
      # kong reads every one of a command's repeated example tags.
      - {path: ^cmd/relayd/, linters: [staticcheck], text: 'duplicate struct tag "example"'}

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [relayd]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
