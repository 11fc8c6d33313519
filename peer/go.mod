module github.com/tritfmt/tritfmt/peer

go 1.24

require github.com/tritfmt/tritfmt v0.0.0

replace github.com/tritfmt/tritfmt => ../
