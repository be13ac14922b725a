"""What a journal asks for, each as a file: tables, figures, references and a checklist."""
