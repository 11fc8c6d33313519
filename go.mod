module github.com/tritfmt/tritfmt

go 1.24
