version: "2"
linters:
  default: standard
  enable: [errorlint, gocritic, misspell, nilerr, nolintlint, revive, unconvert, usetesting]
  settings:
    errcheck:
      exclude-functions: [fmt.Fprint, fmt.Fprintf, fmt.Fprintln]
  exclusions:
    rules:
      # Examples are read, and a read-only file's Close has nothing to report.
      - path: example(_\w+)?_test\.go
        linters: [errcheck]
      # It is cgo's own pointer checks that compare 0 == 0.
      - path: native\.go
        text: dupSubExpr
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
