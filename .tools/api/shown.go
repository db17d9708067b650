package main

import (
	"errors"
	"go/types"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

func userDocs(root string) (pages []string, err error) {
	paths, _ := filepath.Glob(filepath.Join(root, "docs", "*.md")) // the pattern is well formed
	for _, path := range append(paths, filepath.Join(root, "README.md")) {
		if filepath.Base(path) != "architecture.md" { // which is for those who change the project
			text, readErr := os.ReadFile(path)
			pages, err = append(pages, string(text)), errors.Join(err, readErr)
		}
	}
	return pages, err
}

// shownOf returns what the pages show of a package: as health.Check, or as `Failure` or by a method on a
// page that uses the package. Of one that they recommend with no name, it returns the functions.
func shownOf(pkg *types.Package, folder string, pages []string) (shown []types.Object) {
	var functions []types.Object
	used := regexp.MustCompile(`\b` + pkg.Name() + `\.[A-Z]`)
	for _, name := range pkg.Scope().Names() {
		object, qualified := pkg.Scope().Lookup(name), regexp.MustCompile(`\b`+pkg.Name()+`\.`+name+`\b`)
		if _, isFunction := object.(*types.Func); isFunction && object.Exported() {
			functions = append(functions, object)
		}
		shows := func(page string) bool {
			spanned := func(name string) bool { return strings.Contains(page, "`"+name+"`") }
			return qualified.MatchString(page) || used.MatchString(page) && slices.ContainsFunc(append(methodNames(object), name), spanned)
		}
		if object.Exported() && slices.ContainsFunc(pages, shows) {
			shown = append(shown, object)
		}
	}
	if shown == nil && strings.Contains(strings.Join(pages, "\n"), "package `"+folder+"`") {
		return functions
	}
	return shown
}

func methodNames(object types.Object) (names []string) {
	for method := range methodsOf(object).Methods() {
		names = append(names, method.Obj().Name())
	}
	return names
}

func methodsOf(object types.Object) *types.MethodSet {
	if _, isType := object.(*types.TypeName); !isType {
		return new(types.MethodSet)
	}
	return types.NewMethodSet(types.NewPointer(object.Type()))
}

// A promise collects the names to keep.
type promise struct {
	module, docs string
	objects      map[types.Object]bool
}

// add keeps a name of ours, with its type and the types of those of its methods that the docs show.
func (p promise) add(object types.Object) {
	if !object.Exported() || !strings.HasPrefix(object.Pkg().Path(), p.module) || isInternal(object.Pkg().Path()) || p.objects[object] {
		return
	}
	p.objects[object] = true
	p.follow(object.Type())
	for method := range methodsOf(object).Methods() {
		if name := method.Obj().Name(); strings.Contains(p.docs, "."+name+"(") || strings.Contains(p.docs, "`"+name+"`") {
			p.follow(method.Type())
		}
	}
}

// follow adds the types that t is written with.
func (p promise) follow(t types.Type) {
	switch t := t.(type) {
	case interface{ Obj() *types.TypeName }:
		p.add(t.Obj())
	case interface{ Elem() types.Type }:
		p.follow(t.Elem())
	case *types.Signature:
		for _, v := range slices.Concat(slices.Collect(t.Params().Variables()), slices.Collect(t.Results().Variables())) {
			p.follow(v.Type())
		}
	}
}
