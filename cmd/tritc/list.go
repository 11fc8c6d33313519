package main

import (
	"flag"
	"fmt"
	"strings"
	"text/tabwriter"
	"time"

	cache "github.com/tritfmt/tritfmt/internal/checkpoint/hub"
)

func listCommand() command {
	return command{
		name:     "list",
		synopsis: "[--json]",
		summary:  "List the models that have been pulled",
		details:  "A model's size is that of its .trit file. The download that it was made from is counted apart.",
		example:  "tritc list",
		define: func(flags *flag.FlagSet) action {
			asJSON := jsonFlag(flags)
			return func(c *console, args []string) error {
				if err := noArguments(args); err != nil {
					return err
				}
				return c.list(*asJSON)
			}
		},
	}
}

type pulledJSON struct {
	Name          string    `json:"name"`
	Path          string    `json:"path"`
	Bytes         int64     `json:"bytes"`
	DownloadBytes int64     `json:"download_bytes"`
	Pulled        time.Time `json:"pulled"`
}

func (c *console) list(asJSON bool) error {
	pulled, err := cache.ListPulled()
	if err != nil {
		return err
	}
	models := []pulledJSON{}
	for _, p := range pulled {
		models = append(models, pulledJSON{
			Name:          p.Name.String(),
			Path:          p.Name.ConvertedPath(),
			Bytes:         p.File.Size(),
			DownloadBytes: cache.DownloadedBytes(p.Name.Repo),
			Pulled:        p.File.ModTime().Truncate(time.Second),
		})
	}
	if asJSON {
		fmt.Fprintln(c.stdout, toJSON(map[string]any{"models": models}))
		return nil
	}
	if len(models) == 0 {
		c.notef("no model has been pulled into %s", cache.Root())
		return nil
	}
	table := tabwriter.NewWriter(c.stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "name\tsize\tdownload\tpulled")
	for _, m := range models {
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", printable(m.Name), byteCount(m.Bytes), byteCount(m.DownloadBytes), m.Pulled.Format(time.DateOnly))
	}
	return table.Flush()
}

func removeCommand() command {
	return command{
		name:     "rm",
		synopsis: "ORG/NAME[@REVISION]",
		summary:  "Remove a model that was pulled",
		details:  "It removes the .trit file. The download stays in the Hugging Face cache, which other programs share.",
		example:  "tritc rm microsoft/bitnet-b1.58-2B-4T",
		define: func(*flag.FlagSet) action {
			return func(c *console, args []string) error {
				if len(args) != 1 {
					return usagef("name one model, as tritc list shows it")
				}
				name, err := cache.ParseName(args[0])
				if err != nil {
					return usageError{err}
				}
				return c.remove(name)
			}
		},
	}
}

func (c *console) remove(name cache.Name) error {
	var others []string
	for _, p := range cache.PulledRevisions(name.Repo) {
		if p.Name != name {
			others = append(others, p.Name.String())
			continue
		}
		if err := name.RemoveConverted(); err != nil {
			return err
		}
		fmt.Fprintf(c.stdout, "removed %s, %s\n", printable(name.String()), byteCount(p.File.Size()))
		if left := cache.DownloadedBytes(name.Repo); left > 0 {
			c.notef("its download, %s, stays for other programs in %s", byteCount(left), name.Folder())
		}
		return nil
	}
	if len(others) > 0 {
		return fmt.Errorf("%v has not been pulled, but %s has", name, strings.Join(others, " and "))
	}
	return fmt.Errorf("%v has not been pulled; 'tritc list' shows what has", name)
}
